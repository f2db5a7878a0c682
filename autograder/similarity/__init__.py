"""Finds evidence of copying for the staff. It changes no grade, and no student sees it."""
