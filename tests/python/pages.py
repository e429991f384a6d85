"""Reads a report's page back: its tables, and the values that its charts draw."""

from html.parser import HTMLParser
from pathlib import Path
from xml.etree.ElementTree import Element, TreeBuilder

import numpy as np


class Page(HTMLParser):
    def __init__(self, file: Path):
        super().__init__()
        self.builder = TreeBuilder()
        self.feed(file.read_text(encoding="utf-8"))
        self.root = self.builder.close()

    def handle_starttag(self, tag, attrs):
        self.builder.start(tag, {name: value or "" for name, value in attrs})
        if tag == "meta":
            self.builder.end(tag)

    def handle_endtag(self, tag):
        assert self.builder.end(tag).tag == tag

    def handle_data(self, data):
        self.builder.data(data)

    def tables(self, kind: str) -> list[list[list[str]]]:
        return [
            [[text(cell) for cell in row] for row in table.iter("tr")] for table in select(self.root, kind)
        ]

    def charts(self) -> dict[str, "Chart"]:
        figures = [figure for figure in self.root.iter("figure") if figure.find("svg") is not None]
        return {text(figure.find(".//h3")): Chart(figure) for figure in figures}


class Chart:
    """Turns positions into values as a reader would: by the labels on the axes."""

    def __init__(self, figure: Element):
        self.figure = figure
        self.logarithmic = "log scale" in text(figure.find("figcaption"))

    def curve(self, classes: str, shape: str = "polyline") -> tuple[np.ndarray, np.ndarray]:
        (series,) = select(self.figure, classes)
        x, y = np.array([point.split(",") for point in series.find(shape).get("points").split()], float).T
        assert np.all((x >= 0) & (x <= 560) & (y >= 0) & (y <= 250))
        if self.logarithmic:
            return self.read("x", x), np.exp(self.read("y", y, np.log))
        return self.read("x", x), self.read("y", y)

    def read(self, axis: str, positions: np.ndarray, scale=np.asarray) -> np.ndarray:
        labels = select(self.figure, axis)
        values = [float(text(label).replace("k", "e3").replace("M", "e6")) for label in labels]
        assert len(set(values)) == len(values) >= 2
        return np.polyval(
            np.polyfit([float(label.get(axis)) for label in labels], scale(values), 1), positions
        )


def select(root: Element, classes: str) -> list[Element]:
    return [node for node in root.iter() if set(classes.split()) <= set(node.get("class", "").split())]


def text(node: Element) -> str:
    return "".join(node.itertext())
