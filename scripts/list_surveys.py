"""Print the tables of releases and surveys in docs/surveys.md, from their declarations."""

from collections.abc import Iterable

from starkin.io.surveys import RELEASES, SURVEYS

_MOST_MARKS = 3  # that are shown


def _table(*rows: Iterable[str]) -> str:
    heading, *body = ([*row] for row in rows)
    return "\n".join(f"| {' | '.join(row)} |" for row in (heading, ["---"] * len(heading), *body)) + "\n"


def _columns(names: str) -> str:
    return ", ".join(f"`{name}`" for name in names.split()[:_MOST_MARKS])


def releases_table() -> str:
    return _table(
        ("`--release`", "Data", "Known by columns such as", "Floors (mas/yr, mas)", "Corrections"),
        *(
            (f"`{one.key}`", one.title, _columns(one.marks), "{}, {}".format(*one.floors), one.corrections)
            for one in sorted(RELEASES.values(), key=lambda one: (not one.table, one.key))
        ),
    )


def surveys_table() -> str:
    return _table(
        ("Survey", "Known by columns such as", "A star is dropped if", "A value is missing if its flag"),
        *(
            (
                one.title,
                _columns(one.marks),
                ", or ".join(map(str, one.star_flags)) or "(no flag)",
                f"{one.element_flag}" + "".join(f", except for {element.title()}" for element in one.unflagged),
            )
            for one in SURVEYS
        ),
    )


if __name__ == "__main__":
    print(releases_table(), surveys_table(), sep="\n")
