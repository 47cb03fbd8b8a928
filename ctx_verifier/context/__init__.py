"""Evidence about a box, one idea a file."""
