"""The outputs of grading: the class report, the students' feedback pages and the CSV tables."""
