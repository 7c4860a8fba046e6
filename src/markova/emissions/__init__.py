"""What each state emits. One family a file."""
