"""What is kept on disk: stage results by content, and each study's ledger of them."""
