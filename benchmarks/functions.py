"""The ten test functions of Tsang et al. (2018), each with the sets of inputs that interact."""

import numpy as np
from numpy import arccos, arcsin, arctan, cos, exp, log, pi, sin, sinh, sqrt, tanh


def _f1(x):
    first = pi ** (x[0] * x[1]) * sqrt(2 * x[2]) - arcsin(x[3]) + log(x[2] + x[4])
    return first - x[8] / x[9] * sqrt(x[6] / x[7]) - x[1] * x[6]


def _f2(x):
    first = pi ** (x[0] * x[1]) * sqrt(2 * abs(x[2])) - arcsin(x[3] / 2) + log(abs(x[2] + x[4]) + 1)
    return first - x[8] / (1 + abs(x[9])) * sqrt(abs(x[6]) / (1 + abs(x[7]))) - x[1] * x[6]


def _f3(x):
    first = exp(abs(x[0] - x[1])) + abs(x[1] * x[2]) - (x[2] ** 2) ** abs(x[3])
    return first + log((x[[3, 4, 6, 7]] ** 2).sum(0)) + x[8] + 1 / (1 + x[9] ** 2)


def _f4(x):
    return _f3(x) + (x[0] * x[3]) ** 2


def _f5(x):
    return 1 / (1 + (x[:3] ** 2).sum(0)) + sqrt(exp(x[3] + x[4])) + abs(x[5] + x[6]) + x[7:].prod(0)


def _f6(x):
    first = exp(abs(x[0] * x[1]) + 1) - exp(abs(x[2] + x[3]) + 1)
    return first + cos(x[4] + x[5] - x[7]) + sqrt((x[7:] ** 2).sum(0))


def _f7(x):
    first = (arctan(x[0]) + arctan(x[1])) ** 2 + np.maximum(x[2] * x[3] + x[5], 0)
    return first - 1 / (1 + x[3:8].prod(0) ** 2) + (abs(x[6]) / (1 + abs(x[8]))) ** 5 + x.sum(0)


def _f8(x):
    first = x[0] * x[1] + 2 ** (x[2] + x[4] + x[5]) + 2 ** (x[2] + x[3] + x[4] + x[6])
    return first + sin(x[6] * sin(x[7] + x[8])) + arccos(0.9 * x[9])


def _f9(x):
    first = tanh(x[0] * x[1] + x[2] * x[3]) * sqrt(abs(x[4])) + exp(x[4] + x[5])
    return first + log(x[5:8].prod(0) ** 2 + 1) + x[8] * x[9] + 1 / (1 + abs(x[9]))


def _f10(x):
    first = sinh(x[0] + x[1]) + arccos(tanh(x[2] + x[4] + x[6]))
    return first + cos(x[3] + x[4]) + 1 / cos(x[6] * x[8])


FUNCTIONS = {
    "F1": (_f1, "012 24 6789 16"),
    "F2": (_f2, "012 24 6789 16"),
    "F3": (_f3, "01 12 23 3467"),
    "F4": (_f4, "01 12 23 3467 03"),
    "F5": (_f5, "012 34 56 789"),
    "F6": (_f6, "01 23 457 789"),
    "F7": (_f7, "01 235 34567 68"),
    "F8": (_f8, "01 245 2346 678"),
    "F9": (_f9, "01234 45 567 89"),
    "F10": (_f10, "01 246 34 68"),
}


def generate(name: str, seed: int, noisy: bool) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """30,000 rows, their targets, and the matrix of true pairs.

    `noisy` adds five columns that do nothing, and noise of a fifth of the target's deviation.
    """
    function, sets = FUNCTIONS[name]
    random = np.random.default_rng(seed)
    x = random.uniform(-1, 1, (15 if noisy else 10, 30_000))
    if name == "F1":
        x = (x + 1) / 2
        x[[3, 4, 7, 9]] = 0.6 + 0.4 * x[[3, 4, 7, 9]]
    y = function(x[:10])
    truth = np.zeros((len(x), len(x)), bool)
    for members in ([*map(int, digits)] for digits in sets.split()):
        truth[np.ix_(members, members)] = True
    return x.T, y + noisy * random.normal(0, 0.2 * y.std(), len(y)), truth
