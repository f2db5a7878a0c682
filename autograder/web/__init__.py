"""The marking page: the web application that `gailkit mark` serves."""
