"""The libraries that run networks: torch and Hugging Face."""
