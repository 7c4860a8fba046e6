"""Data from files: tables, plain symbols and FASTA."""
