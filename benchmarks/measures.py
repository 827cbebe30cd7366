"""What the comparison measures. Each measure starts its own servers, which end with it."""

from adopted import adopted
from fairness import spin
from folders import quota, search
from serving import durable, http, python_guest, round_trip, start, stdio
from work import compute, fetch, large
from wrapped import wrapped

MEASURES = {
    measure.__name__.replace("_", "-"): measure
    for measure in [
        *(stdio, round_trip, http, python_guest, durable, start, spin),
        *(search, quota, large, fetch, compute, wrapped, adopted),
    ]
}
