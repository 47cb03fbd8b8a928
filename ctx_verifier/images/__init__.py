"""Finding, decoding and classifying images, and drawing on them. OpenCV loads on first use."""
