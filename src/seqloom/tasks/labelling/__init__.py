"""The word features, network and training code that classification and tagging share."""
