"""From users' files to tables of questions and tokens."""
