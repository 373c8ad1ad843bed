"""Making fill-in-the-blank questions from captions."""
