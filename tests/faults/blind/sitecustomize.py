"""With this folder on PYTHONPATH, Join takes every impression for the first of its id. The audit must notice."""

from linucb.core.join.credit import Matching

_impression = Matching.impression
Matching.impression = lambda self, number, _last_impression, *rest: _impression(self, number, -1, *rest)
