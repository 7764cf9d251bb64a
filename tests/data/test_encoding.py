import numpy as np
from sklearn.preprocessing import StandardScaler

from tabgraph.data import vocabulary
from tabgraph.data.scaling import Scaler
from tabgraph.data.vocabulary import Vocabulary


def test_numbers_are_standardised_then_softly_clipped():
    numbers = np.random.default_rng(0).normal(1e9, 5, size=(200, 3))
    standard = StandardScaler().fit_transform(numbers)
    expected = standard / np.sqrt(1 + (standard / 6) ** 2)
    np.testing.assert_allclose(Scaler.fit(numbers, True)(numbers), expected, atol=1e-5)


def test_gaps_get_a_flag_and_constant_columns_go():
    scaler = Scaler.fit(np.array([[1, 7], [2, 7], [3, 7], [np.nan, 7]]), True)
    scaled = scaler(np.array([[np.nan, 0], [2, 0], [np.inf, 0], [-1e308, 0]]))
    assert scaler.source.tolist() == [0, 0]
    np.testing.assert_allclose(scaled[:, 0], [0, 0, 6, -6])
    assert scaled[0, 1] > scaled[1, 1]


def test_a_vocabulary_keeps_only_the_most_frequent_values(monkeypatch):
    monkeypatch.setattr(vocabulary, "MOST_LEVELS", 30)
    values = np.arange(1, 101, dtype=np.uint64)
    fitted = Vocabulary.fit(np.repeat(values, values.astype(int))[:, None])
    codes = fitted(np.array([[100], [72], [71], [5000]], np.uint64))
    assert codes.ravel().tolist() == [29, 1, 0, 0]
    np.testing.assert_allclose(fitted.log_counts(codes).ravel(), np.log([100, 72, 1, 1]))


def test_codes_match_a_dictionary():
    random = np.random.default_rng(0)
    values = random.integers(2**64, size=3000, dtype=np.uint64)
    values[:2] = 0, 2**64 - 1
    fitted = Vocabulary.fit(np.repeat(values[:2000], 2)[:, None])
    codes = {value: code for code, value in enumerate(sorted(values[:2000]), 1)}
    assert fitted(values[:, None]).ravel().tolist() == [codes.get(value, 0) for value in values]
