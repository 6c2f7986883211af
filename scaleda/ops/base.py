"""The operations that a back end has.

Shapes: G groups, N rows, K topics, V words in the vocabulary, M entries of all the rows' lists.

No operation's result has a shape that depends on the values of its arguments, unless the host
holds those values anyway. That is what lets a GPU work without ever being waited for.

To add an operation, define it in tests/ops/test_operations.py too, which checks the values and
gradients of every back end.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Any, TypeAlias, TypeVar

from scaleda.arrays.bags import BagsOfWords
from scaleda.arrays.ragged import Ragged

Values: TypeAlias = Any  # an array of the back end: NumPy's, or a tensor
Tree = TypeVar("Tree")  # arrays within any dataclasses, dicts, lists and tuples


@dataclass(frozen=True)
class Groups:
    """The constants of the variational updates, with the paper's symbols."""

    offsets: Values  # (G + 1,)
    weights: Values  # (N,) w_n
    prior: Values  # (G, K) alpha, and whatever else in a_d does not change
    feedback: Values  # (G,) the factor of p_d in a_d
    label_weight: float  # lambda


class Ops(ABC):
    """A back end. Beside its methods, a model may use the arithmetic that NumPy and PyTorch share.

    That is their operators, methods such as `sum` and `clip`, and the functions of `xp`.
    """

    xp: Any  # numpy or torch
    device: Any
    shares_cores: bool  # a call takes one core, so several threads should call at once

    @abstractmethod
    def put(self, arrays: Tree, trainable: bool = False) -> Tree:
        """NumPy arrays that are to stay, such as weights, as this back end's."""

    @abstractmethod
    def upload(self, arrays: Tree) -> Tree:
        """A batch's NumPy arrays as this back end's, in one copy that is not waited for."""

    @abstractmethod
    def download(self, values: Tree) -> Tree:
        """This back end's arrays as NumPy's, in one copy."""

    @abstractmethod
    def no_grad(self) -> AbstractContextManager[Any]:
        """A block in which no gradient is recorded."""

    @property
    @abstractmethod
    def records_gradients(self) -> bool:
        """Whether what is computed now may be differentiated."""

    def full(self, shape: tuple[int, ...], value: float) -> Values:
        """A float32 array that holds one value."""
        return self.xp.full(shape, value, dtype=self.xp.float32, device=self.device)

    def arange(self, count: int) -> Values:
        """The whole numbers from 0 up to `count`."""
        return self.xp.arange(count, device=self.device)

    @abstractmethod
    def take(self, rows: Values, ids: Values) -> Values:
        """`rows[ids]`"""

    @abstractmethod
    def owners(self, offsets: Values, size: int) -> Values:
        """(size,) the number of the list that holds each value, given the lists' offsets."""

    @abstractmethod
    def distinct(self, ids: Values, vocabulary_size: int) -> tuple[Values, Values]:
        """The distinct ids, and the place of each id among them. Unused ids may follow those."""

    @abstractmethod
    def choose_lists(self, lists: Ragged, ids: Values) -> tuple[Values, Ragged, Values]:
        """The lists with these `ids`, each once, among perhaps others.

        Returns the numbers of the chosen lists, those lists, and the place of each id among them.
        """

    @abstractmethod
    def bincount(self, ids: Values, weights: Values, size: int) -> Values:
        """(size,) the sum of the weights of each id."""

    def log_counts(self, bags: BagsOfWords) -> Values:
        """(M,) 1 + log(count), which damps repeated words; 0 for a word that was dropped."""
        return bags.counts.clip(max=1) + self.xp.log(bags.counts.clip(1))

    @abstractmethod
    def tfidf(self, bags: BagsOfWords, idf: Values) -> Values:
        """(M,) each word's `log_counts` times its IDF, scaled to length 1 in each row."""

    @abstractmethod
    def bag(self, table: Values, lists: Ragged, weights: Values, first: Values = None) -> Values:
        """(N, D) for each list of ids, the weighted sum of those rows of a table (V, D).

        Any rows `first` stand in for the first rows of the table.
        """

    @abstractmethod
    def dense(self, x: Values, weight: Values, bias: Values) -> Values:
        """`x @ weight.T + bias`"""

    @abstractmethod
    def segment_sum(self, rows: Values, offsets: Values, weights: Values) -> Values:
        """(G, K) the weighted sum of each group's rows (N, K)."""

    @abstractmethod
    def softmax(self, logits: Values) -> Values:
        """The softmax of each row."""

    @abstractmethod
    def shifted_softmax(self, logits: Values, offsets: Values, shifts: Values) -> Values:
        """(N, K) the softmax of each row's logits plus its group's `shifts` (G, K)."""

    @abstractmethod
    def sigmoid(self, logits: Values) -> Values:
        """1 / (1 + exp(-logits))"""

    @abstractmethod
    def digamma(self, a: Values) -> Values:
        """The digamma function of each number."""

    def update_groups(self, logits: Values, groups: Groups, iterations: int) -> Values:
        """(G, K) the result of `iterate_updates`, for items whose logits (N, K) are all at hand."""

        def count(psi: Values) -> Values:
            p = self.shifted_softmax(logits, groups.offsets, psi)
            return self.segment_sum(p, groups.offsets, groups.weights)

        return self.iterate_updates(count, groups, iterations)

    def iterate_updates(
        self, count: Callable[[Values], Values], groups: Groups, iterations: int
    ) -> Values:
        """(G, K) each group's last a_d, starting from p_dn = softmax(f_dn) and a uniform p_d:

            a_d  = alpha + sum_n w_n p_dn + lambda p_d
            p_dn = softmax(f_dn + digamma(a_d))
            p_d  = softmax(lambda digamma(a_d))

        `count` gives the sum over the items from digamma(a_d).
        """
        a = None
        for _ in range(iterations):
            psi = self.xp.zeros_like(groups.prior) if a is None else self.digamma(a)
            label = self.softmax(groups.label_weight * psi)
            a = groups.prior + count(psi) + groups.feedback[:, None] * label
        return a
