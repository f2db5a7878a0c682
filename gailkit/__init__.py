"""The instructor's tools: the `gailkit` command line and the release builder."""
