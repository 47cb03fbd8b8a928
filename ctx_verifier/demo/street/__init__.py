"""A generated drive down a street. It shows the verifier at work and proves nothing about it."""
