"""What `agentic run` does inside the program that it traces."""
