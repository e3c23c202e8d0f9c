"""Text to one label: sentiment, ratings, topics."""
