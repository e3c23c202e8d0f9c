"""Wake word detection in an audio stream."""
