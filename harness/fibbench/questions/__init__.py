"""Fill-in-the-blank questions: making them from captions, and the part of speech of their answers."""
