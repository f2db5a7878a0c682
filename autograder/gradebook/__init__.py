"""The database of a class, and the rules that combine automatic and manual grades."""
