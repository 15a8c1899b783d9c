"""Generated tables, by topic. Each public function of a topic takes a random generator."""

from inspect import getmembers, isfunction

from situation_tables import identifiers, shapes, subjects, texts, time_passes, trades, traps

MAKERS = {
    name: make
    for topic in (subjects, identifiers, time_passes, shapes, texts, trades, traps)
    for name, make in getmembers(topic, isfunction)
    if make.__module__ == topic.__name__ and not name.startswith("_")
}
