"""What is measured of each box: one kind of evidence a file, with its fitting beside it."""
