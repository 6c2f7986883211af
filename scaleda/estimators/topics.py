"""The methods that list, find, name and edit an estimator's topics."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from typing import TYPE_CHECKING, Any, Self

from scaleda.chat import ChatServer
from scaleda.errors import ScaledaError, in_python_terms
from scaleda.estimators.base import Estimator
from scaleda.topics.llm_names import describe_topics
from scaleda.topics.search import FOUND, find_topics
from scaleda.topics.tree import topic_tree
from scaleda.workflows.emerging import emerging
from scaleda.workflows.examples import Rows, with_typical_items
from scaleda.workflows.models import LoadedModel, checked_name

if TYPE_CHECKING:
    from scaleda.workflows.edit_topics import Action


class TopicMethods(Estimator):
    """The counterparts of `scaleda topics`."""

    @property
    def topics_(self) -> list[dict[str, Any]]:
        """Each topic's name, size, words and typical items, as in `scaleda topics --json`."""
        self._saved = with_typical_items(self._model)  # so that the rows are read only once
        return [topic.public() for topic in self._saved.topics]

    @property
    def topic_tree_(self) -> list[dict[str, Any]]:
        """The topics under broader ones, as in `scaleda topics --tree --json`."""
        return [branch.public() for branch in topic_tree(self._model)]

    def find_topics(self, text: str, top: int = FOUND) -> list[dict[str, Any]]:
        """The `top` entries of `topics_` that are nearest to a text, with their `probability`."""
        return find_topics(self._model, text, top)

    @in_python_terms()
    def emerging(self, table: Any, **columns: Any) -> list[dict[str, Any]]:
        """The subjects in the rows that are new since training, as in `scaleda emerging --json`."""
        with self._labelled(table, columns) as (dataset, _):
            return [subject.public() for subject in emerging(self._model, dataset)]

    def merge_topics(self, *topics: str) -> Self:
        """A new model in which these topics are one, with the id of the first.

        >>> model = model.merge_topics("t3", "t7").drop_topics("t12").split_topics("t5")
        """
        return self._edited("merge", topics)

    @in_python_terms()
    def split_topics(self, *topics: str, table: Any = None, **columns: Any) -> Self:
        """A new model that has two new topics in place of each of these.

        Args:
            *topics: Their ids.
            table: Rows in which to find the parts, instead of those of training.
            **columns: The columns whose names differ from training.
        """
        with self._some_rows(table, columns) as rows:
            return self._edited("split", topics, rows)

    def drop_topics(self, *topics: str) -> Self:
        """A new model without these topics, whose items get the topic `other`."""
        return self._edited("drop", topics)

    def rename_topic(self, topic: str, name: str) -> Self:
        """A new model in which this topic, given by its id or its name, has a new name."""
        return self._with(self._model.renamed(dict([checked_name(self._model, topic, name)])))

    @in_python_terms()
    def name_topics(
        self, endpoint: str, llm: str, *, overwrite: bool = False, table: Any = None, **columns: Any
    ) -> Self:
        """A new model whose topics have names and descriptions from a language model.

        Each topic's top words and typical texts, as `topics_` lists them, go to the server.

        Args:
            endpoint: An OpenAI-compatible server, such as `http://localhost:8000/v1`. Its key, if
                it needs one, is read from the variable `SCALEDA_LLM_KEY`.
            llm: The name of the language model on that server.
            overwrite: Whether to ask again for the topics that it has described before.
            table: Rows from which to take the texts, instead of those of training.
            **columns: The columns whose names differ from training.
        """
        server = ChatServer.at(endpoint, llm)
        with self._some_rows(table, columns) as rows:
            found = describe_topics(with_typical_items(self._model, rows).topics, server, overwrite)
        return self._with(self._model.described({topic.subject: each for topic, each in found}))

    @contextmanager
    def _some_rows(self, table: Any, columns: dict[str, Any]) -> Iterator[Rows]:
        with nullcontext([None]) if table is None else self._labelled(table, columns) as data:
            yield data[0]

    def _edited(self, action: "Action", topics: Sequence[str], rows: Rows = None) -> Self:
        from scaleda.workflows.edit_topics import edit_topics

        if not all(isinstance(topic, str) for topic in topics):
            raise ScaledaError(f'Give each id as a text of its own: {action}_topics("t3", "t7").')
        saved = edit_topics(LoadedModel(self._model, type(self).__name__), action, topics, rows)
        return self._with(saved).set_params(topics=len(saved.topics))
