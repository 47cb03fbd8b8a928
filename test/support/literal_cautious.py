"""Oramas et al. word for word: every vote is a sum over the training pairs, and nothing is baked.

    literal = LiteralCautious(training_examples, validation_examples, CautiousSettings())
    literal.scores(view)

It is the oracle for the tables and the baseline for their speed. From the package it takes only
what is left to chance or convention: which pairs are drawn, the X-means centres, and the guards
against empty densities.
"""

import math

import numpy as np

from ctx_verifier.evidence.examples import Boxes
from ctx_verifier.evidence.kde import BACKGROUND, FEW, NARROWEST
from ctx_verifier.papers.oramas.method import VOTE_BACKGROUND, training_pairs
from ctx_verifier.papers.oramas.relations import xmeans


def silverman(samples):
    widths = []
    for column in samples.T:
        iqr = np.percentile(column, 75) - np.percentile(column, 25)
        sigma = min(column.std(), iqr) if iqr else column.std()
        widths.append(max(1.06 * sigma * len(column) ** (-1 / 5), NARROWEST))
    return np.array(widths)


def wrapped(angle):
    return np.mod(angle + math.pi, math.tau) - math.pi


def frequency(true):
    return (sum(true) + 0.5) / (len(true) + 1)


class Bayes:
    """p(o | x) from a Gaussian product-kernel estimate of p(x | o) and one of p(x | not o)."""

    def __init__(self, samples, true, prior, angle=None, background=BACKGROUND):
        samples, true = np.array(samples, dtype=float), np.array(true)
        self.prior, self.angle = prior, angle
        self.low, self.high = samples.min(axis=0), samples.max(axis=0)
        self.groups = [
            (np.asfortranarray(group), silverman(group if len(group) >= FEW else samples))
            for group in (samples[true], samples[~true])
        ]
        self.floor = background / (len(samples) * np.prod(silverman(samples) * math.sqrt(math.tau)))

    def density(self, point, samples, widths):
        exponent = 0
        for axis, column in enumerate(samples.T):
            gaps = wrapped(point[axis] - column) if axis == self.angle else point[axis] - column
            exponent += (gaps / widths[axis]) ** 2
        kernels = np.exp(-0.5 * np.minimum(exponent, 200))  # Underflow is slow.
        return kernels.sum() / (max(len(samples), 1) * np.prod(widths * math.sqrt(math.tau)))

    def __call__(self, point):
        present, absent = (self.density(point, *group) + self.floor for group in self.groups)
        return present * self.prior / (present * self.prior + absent * (1 - self.prior))


def hypothesis(view, row):
    x1, y1, x2, y2 = view.boxes[row].tolist()
    return {
        "x": (x1 + x2 - view.camera.width) / 2,
        "y": (y1 + y2 - view.camera.height) / 2,
        "rho": math.sqrt((x2 - x1) * (y2 - y1)),
        "a": (x2 - x1) / (y2 - y1),
        "theta": None if view.poses is None else view.poses[row],
    }


def relation(i, j, form):
    if form == "RF2":
        ratio = i["rho"] / j["rho"]
        return [i["x"] - j["x"] * ratio, i["y"] - j["y"] * ratio, ratio, i["a"] / j["a"]]
    offset = [i["x"] - j["x"], i["y"] - j["y"]]
    return [*offset, wrapped(i["theta"] - j["theta"])] if form == "RF1" else offset


def distance(i, j):
    return math.hypot(i["x"] - j["x"], i["y"] - j["y"])


def wvrn(vote, weights, neighbours, cautious):
    """Eq. 1 or Eq. 4, for `vote(i, j)` = p(o_i | r_ij) and `neighbours(i, j)`."""

    def score(i, voters):
        voters = [j for j in voters if j != i and neighbours(i, j)]
        if not voters:
            return weights[i]
        return sum(vote(i, j) * weights[j] for j in voters) / sum(weights[j] for j in voters)

    everyone = range(len(weights))
    if not cautious or len(weights) < 2:
        return [score(i, everyone) for i in everyone]
    unknown, scores = list(everyone), {}
    while unknown:  # Once, unless near neighbourhoods leave some boxes out of reach.
        known = [max(unknown, key=lambda i: weights[i])]
        unknown.remove(known[0])
        while reached := [i for i in unknown if any(neighbours(i, j) for j in known)]:
            best = max(reached, key=lambda i: score(i, known))
            scores[best] = score(best, known)
            known.append(best)
            unknown.remove(best)
        scores[known[0]] = score(known[0], known[1:2])
    return [scores[i] for i in everyone]


class OneClass:
    """The local and relational classifiers of one class."""

    def __init__(self, scores, true, pairs, both_true, options):
        self.options, prior = options, frequency(true)
        self.calibration = Bayes(scores[:, None], true, prior)
        self.reach = np.median([distance(i, j) for i, j in pairs])
        relations = np.array([relation(i, j, options.relations) for i, j in pairs])
        by_relation = options.homophily == "relation"
        self.centres = xmeans(relations, 4, 64) if by_relation else relations[:1]
        cluster = np.array([self.relationship(r) for r in relations])
        angle = 2 if options.relations == "RF1" else None
        self.posteriors = {
            q: Bayes(
                relations[cluster == q], both_true[cluster == q], prior, angle, VOTE_BACKGROUND
            )
            for q in set(cluster)
        }

    def relationship(self, r):
        return np.linalg.norm(self.centres - r, axis=1).argmin()

    def local(self, score):
        return self.calibration(np.clip(score, self.calibration.low, self.calibration.high))

    def vote(self, i, j):
        r = relation(i, j, self.options.relations)
        return self.posteriors[self.relationship(r)](r)

    def relational(self, boxes, weights):
        votes = [[None if i is j else self.vote(i, j) for j in boxes] for i in boxes]
        reach = self.reach if self.options.neighbourhood == "near" else math.inf
        return wvrn(
            lambda i, j: votes[i][j],
            weights,
            lambda i, j: distance(boxes[i], boxes[j]) <= reach,
            self.options.inference == "cautious",
        )


class LiteralCautious:
    """The whole method. Every class needs pairs in `training`; `validation` fits the combiner."""

    def __init__(self, training, validation, options, seed=0):
        boxes = Boxes.of(training)
        described = [hypothesis(e.view, row) for e in training for row in range(len(e.view))]
        self.classes, self.combiner = [], None
        drawn = training_pairs(boxes, boxes.classes.max() + 1, options.max_pairs, seed)
        for label, (first, second) in enumerate(drawn):
            own = boxes.known & (boxes.classes == label)
            pairs = [(described[i], described[j]) for i, j in zip(first, second, strict=True)]
            both = boxes.true[first] & boxes.true[second]
            self.classes.append(OneClass(boxes.scores[own], boxes.true[own], pairs, both, options))
        if options.scores == "combined":
            cases = [
                (pair, true)
                for each in validation
                for pair, true, known in zip(
                    self.both(each.view), each.true, each.known, strict=True
                )
                if known and pair[0] != pair[1]
            ]
            samples, true = zip(*cases, strict=True)
            self.combiner = Bayes(samples, true, frequency(true))

    def both(self, view):
        """(n, 2) each box's local and relational score."""
        scores = np.zeros((len(view), 2))
        for label, model in enumerate(self.classes):
            rows = np.flatnonzero(view.classes == label)
            weights = [model.local(view.scores[row]) for row in rows]
            scores[rows, 0] = weights
            scores[rows, 1] = model.relational([hypothesis(view, row) for row in rows], weights)
        return scores

    def scores(self, view):
        """(n,) the scores that the method publishes."""
        both = self.both(view)
        return both[:, 1] if self.combiner is None else self.combine(both)

    def combine(self, both):
        return np.array([lc if lc == rc else self.combiner([lc, rc]) for lc, rc in both])
