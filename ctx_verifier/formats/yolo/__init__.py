"""YOLO's text files, with a file for each image, and their data.yaml."""
