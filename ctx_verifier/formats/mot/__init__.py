"""MOTChallenge's det.txt, gt.txt and seqinfo.ini."""
