"""`python -m harness.doctor`, for a machine that has only torch and transformers."""

import sys

from harness.doctor.examination import examine

if __name__ == "__main__":
    sys.exit(not examine())
