"""Images to text, from the features of a frozen backbone."""
