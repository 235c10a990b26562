"""The attributes of a scene that a prompt controls, and the captions that describe them."""

import itertools
from typing import NamedTuple

import numpy as np

WORDINGS = {
    "colour": {
        "red": ["red", "bright red", "crimson", "scarlet"],
        "blue": ["blue", "bright blue", "deep blue"],
        "yellow": ["yellow", "bright yellow", "golden"],
        "green": ["green", "bright green", "emerald"],
        "white": ["white", "plain white", "ivory"],
        "purple": ["purple", "deep purple", "violet"],
    },
    "ground": {
        "grass": ["on grass", "on the grass", "on a lawn", "in a grassy field", "in a meadow", "on green grass"],
        "sand": ["on sand", "on the sand", "in the desert", "on a sandy beach", "on yellow sand"],
        "snow": ["on snow", "in the snow", "on snowy ground", "in a winter field", "on white snow"],
        "brick": ["on brick", "on bricks", "on a brick floor", "on brick paving", "on red brick"],
        "asphalt": ["on asphalt", "on tarmac", "on a road", "on the street", "in a parking lot"],
    },
    "light": {
        "noon": ["at noon", "at midday", "in daylight", "on a sunny day", "in bright sunshine", "under a blue sky"],
        "sunset": ["at sunset", "at dusk", "in the evening", "during sunset", "under a setting sun"],
        "night": ["at night", "at midnight", "in the dark", "by moonlight", "under a night sky"],
        "fog": ["in fog", "in the fog", "in mist", "on a foggy day", "on a misty morning"],
    },
}
"""For each value of each attribute, its synonyms. The first is the plain one."""
NOUNS = ["shapes", "objects", "blocks", "toys", "things", "geometric shapes", "cubes and spheres", "balls and boxes"]
TEMPLATES = [
    "{colour} {noun} {ground} {light}",
    "{colour} {noun} {light} {ground}",
    "{light} {colour} {noun} {ground}",
    "some {colour} {noun} moving {ground} {light}",
    "a video of {colour} {noun} {ground} {light}",
    "{colour} {noun} sit {ground} {light}",
    "{colour} {noun}, {bare_ground}, {bare_light}",
    "{bare_ground} {bare_light} scene with {colour} {noun}",
]
PLAIN_SHARE = 0.4
DROPOUT_RATES = {"colour": 0.3, "ground": 0.08, "light": 0.08}
"""The shapes are a small part of the picture, so choosing their colour from the noise takes the most examples."""


class Appearance(NamedTuple):
    """The colour of the shapes, the ground and the light."""

    colour: str
    ground: str
    light: str

    @property
    def is_held_out(self) -> bool:
        """A sixth of the combinations are never trained on. Every pair of values still occurs in training."""
        return sum(list(WORDINGS[name]).index(value) for name, value in self._asdict().items()) % 6 == 5

    def alternatives(self, attribute: str) -> list["Appearance"]:
        """List the appearances that differ from this one in that attribute alone."""
        return [other for value in WORDINGS[attribute] if (other := self._replace(**{attribute: value})) != self]

    def prompt(self) -> str:
        """Return the plainest caption, which names every attribute."""
        words = {name: WORDINGS[name][value][0] for name, value in self._asdict().items()}
        return TEMPLATES[0].format(noun=NOUNS[0], **words)

    def caption(self, rng: np.random.Generator) -> str:
        """Sample a caption. Attributes are sometimes dropped, so that the model learns to choose them by seed."""

        def choose(synonyms: list[str]) -> str:
            return synonyms[0 if rng.random() < PLAIN_SHARE else rng.integers(len(synonyms))]

        words = {"noun": choose(NOUNS)}
        for name, value in self._asdict().items():
            is_named = rng.random() >= DROPOUT_RATES[name]
            words |= {name: choose(WORDINGS[name][value]) * is_named, f"bare_{name}": value * is_named}
        clauses = (" ".join(clause.split()) for clause in choose(TEMPLATES).format(**words).split(","))
        text = ", ".join(filter(None, clauses))
        return f"{text.capitalize()}." if rng.random() < 0.2 else text


APPEARANCES = [Appearance(*values) for values in itertools.product(*WORDINGS.values())]
