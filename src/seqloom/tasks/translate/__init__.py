"""Text to text: translation, pronunciation, inflection, normalisation."""
