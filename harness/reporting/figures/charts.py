"""Each kind of chart, as a function of a tidy table.

Users' text goes only where Vega takes values: in data, domains, parameters and titles, and never
in a field's name or an expression. A chart of methods draws those in its parameter `methods`, in
that order, which is all that the page's filter and sorting change.
"""

from collections.abc import Iterable, Sequence
from statistics import median

import pandas as pd

from dgbench.harness.reporting.figures import Description, axes
from dgbench.harness.reporting.figures.style import GREY, INK, PALETTE, THEME, Style, Styles

WIDTH = 380
FAR = 6  # times the usual difference; one further out would squeeze the rest together
COLOURS = len(PALETTE)  # an eye follows no more, so further methods are grey
IS_SHOWN = "indexof(methods, datum.method) >= 0"
IS_GREY = f"(indexof(methods, datum.method) >= {COLOURS})"
RING = "M-1,0a1,1 0 1,0 2,0a1,1 0 1,0 -2,0M-.6,0a.6,.6 0 1,1 1.2,0a.6,.6 0 1,1 -1.2,0"
DASHED = {"type": "rule", "strokeDash": [4, 3], "opacity": 0.7}


def lines(
    title: str,
    table: pd.DataFrame,
    x: Description,
    y: Description,
    styles: Styles,
    chance: float | None = None,
) -> Description:
    """Columns: method, x, y, and `chosen` if some points are to be ringed."""
    own, (low, high) = table.groupby("method"), y["scale"]["domain"]
    size = own["x"].transform("size")
    table = table.assign(
        # Each line has its markers at other places, so that lines which coincide all show.
        marked=((own.cumcount() + 2 * own.ngroup()) % ((size + 2) // 3) == 0)
        & table["y"].between(low, high),
        alone=size == 1,
        # Lines are told apart by this, since Vega cannot group by a label such as "constructor".
        colour=[styles[label].colour for label in table["method"]],
    )
    line = {"mark": {"type": "line", "strokeWidth": 1.8, "strokeJoin": "round", "clip": True}}
    each = {"detail": {"field": "colour"}, "tooltip": {"field": "method"}}
    colour = {"stroke": {"field": "colour", "scale": None}}
    ring = {"mark": {"type": "point", "size": 130, "strokeWidth": 1.5}}
    layers = [
        _where(IS_GREY) | line | {"encoding": each | {"color": {"value": GREY}}},
        _where(f"!{IS_GREY}") | line | {"encoding": each | colour},
        _where(f"!{IS_GREY} && datum.chosen") | ring | {"encoding": colour},
    ]
    marked = f"!{IS_GREY} && datum.marked || datum.alone"
    return dots(title, table, x, y, styles, chance, under=layers, marked=marked)


def dots(
    title: str,
    table: pd.DataFrame,
    x: Description,
    y: Description,
    styles: Styles,
    chance: float | None = None,
    *,
    under: Sequence[Description] = (),
    marked: str = "true",
) -> Description:
    """Columns: method, x, y. A dot for each row that is `marked`, over the layers `under`."""
    present = set(table["method"])
    methods = [label for label in styles if label in present]
    # The leaders are drawn last, and so on top.
    table = table.sort_values("method", key=lambda own: -own.map(methods.index), kind="stable")
    legend = _legend(methods) | {"values": {"expr": f"slice(methods, 0, {COLOURS})"}}
    notes = []
    if len(methods) > COLOURS:
        others = f"(length(methods) - {COLOURS})"
        legend["title"] = {"signal": f"{others} > 0 ? {others} + ' more are grey' : ''"}
        notes.append("Only the leading methods are in colour: filter for others.")
    colour = {"field": "method", "legend": legend} | _scale(methods, styles, "colour")
    shape = {"field": "method", "legend": legend} | _scale(methods, styles, "shape")
    pick = {"name": "picked", "select": {"type": "point", "fields": ["method"]}, "bind": "legend"}
    markers = {"mark": {"type": "point", "filled": True, "size": 36}, "params": [pick]}
    colour["condition"] = {"test": IS_GREY, "value": GREY}
    markers |= {"encoding": {"color": colour, "shape": shape}} | _where(marked)
    faded = [{"test": {"not": {"param": "picked"}}, "value": 0.1}, {"test": IS_GREY, "value": 0.35}]
    encoding = {
        "x": x | {"field": "x"},
        "y": y | {"field": "y"},
        "opacity": {"condition": faded, "value": 1 if under else 0.8},
        "tooltip": [{"field": "method"}, {"field": "x"}, {"field": "y", "format": ",.5~g"}],
    }
    layers = [{"layer": [*under, markers], "encoding": encoding} | _where(IS_SHOWN)]
    low, high = y["scale"]["domain"]
    if chance is not None and low <= chance <= high:
        word = {"type": "text", "text": "chance", "x": "width", "align": "right", "dy": -7}
        layers += [_once(mark, y=y | {"datum": chance}) for mark in (DASHED, word)]
        notes.append("Chance is the constant predictor's figure.")
    return _chart(title, table, methods, layers, description="\n".join(notes))


def predictions(title: str, table: pd.DataFrame, styles: Styles) -> Description:
    """Columns: method, x (the label) and y (the prediction)."""
    x, y = (axes.around(name, [*table["x"], *table["y"]]) for name in ("Label", "Prediction"))
    chart, (low, high) = dots(title, table, x, y, styles), x["scale"]["domain"]
    start, end = {"datum": low}, {"datum": high}
    chart["layer"].append(_once(DASHED, x=x | start, y=y | start, x2=end, y2=end))
    return chart


def differences(title: str, table: pd.DataFrame, styles: Styles) -> Description:
    """Columns: method, mean, low, high, `found` for a verdict, and the `text` beside the row."""
    ends = table[table["mean"].notna()][["mean", "low", "high"]].fillna(0).to_numpy().tolist()
    reach = FAR * median([max(map(abs, own)) for own in ends] or [0])
    near = [end for own in ends if not reach or abs(own[0]) <= reach for end in own]
    x = axes.around(None, [0, *near])
    x["scale"]["clamp"], (low, high) = True, x["scale"]["domain"]
    x["axis"] |= {"orient": "top", "tickCount": 4, "grid": True}
    arrows = {-1: "triangle-left", 0: "circle", 1: "triangle-right"}
    side = (table["mean"] > high).astype(int) - (table["mean"] < low).astype(int)
    table = table.assign(shape=side.map(arrows))
    methods = table["method"].tolist()
    y = {"field": "method", "type": "nominal", "scale": {"domain": {"expr": "methods"}}}
    y["axis"] = {"title": None, "labelExpr": axes.shortened(24), "labelLimit": 0}
    colour = {"field": "method", "legend": None} | _scale(methods, styles, "colour")
    interval = {"x": x | {"field": "low"}, "x2": {"field": "high"}, "stroke": colour}
    marker = {"x": x | {"field": "mean"}, "stroke": colour}
    marker["shape"] = {"field": "shape", "scale": None}
    marker["fill"] = {"condition": {"test": "datum.found"} | colour, "value": "white"}
    text = {"type": "text", "x": "width", "align": "right", "dx": 14 + 6 * _longest(table["text"])}
    text["fontWeight"] = {"expr": "datum.found ? 'bold' : 'normal'"}
    rows = [
        {"mark": {"type": "rule", "strokeWidth": 2.2}, "encoding": interval},
        {"mark": {"type": "point", "size": 70, "opacity": 1}, "encoding": marker},
        {"mark": text, "encoding": {"text": {"field": "text"}}},
    ]
    layers = [
        _once({"type": "rule", "opacity": 0.7}, x=x | {"datum": 0}),
        {"layer": rows, "encoding": {"y": y, "tooltip": {"field": "method"}}} | _where(IS_SHOWN),
    ]
    note = "An arrow lies off the scale." * bool(side.any())
    chart = _chart(title, table, methods, layers, description=note)
    chart["params"].append({"name": "height", "expr": "24 * length(methods)"})
    return chart


def confusion(title: str, table: pd.DataFrame, method: str) -> Description:
    """Columns: label, prediction, and the share of the label's examples in percent."""
    labels, said = (table[name].unique().tolist() for name in ("label", "prediction"))
    x, y = axes.of_names("Prediction", said), axes.of_names("Label", labels)
    y["axis"]["labelAngle"] = 0
    shade: Description = {"field": "share", "type": "quantitative", "legend": None}
    shade["scale"] = {"domain": [0, 100], "range": [0.05, 1]}
    text = {"text": {"field": "share", "format": ".0f"}}
    ink = {"expr": "datum.share > 60 ? 'white' : 'currentColor'"}
    cell = {"type": "rect", "color": "#2f5fe0", "width": {"band": 0.96}, "height": {"band": 0.94}}
    layers = [
        {"mark": cell, "encoding": {"opacity": shade}},
        {"mark": {"type": "text", "color": ink}, "encoding": text} | _where("datum.share >= 0.5"),
    ]
    encoding = {"x": x | {"field": "prediction"}, "y": y | {"field": "label"}}
    size = {"width": max(WIDTH, 120 + 22 * len(said)), "height": min(440, 60 + 24 * len(labels))}
    return _chart(title, table, [method], layers, encoding=encoding, **size)


def regions(
    title: str,
    areas: pd.DataFrame,
    examples: pd.DataFrame,
    inputs: list[str],
    classes: list[str],
    method: str,
) -> Description:
    """Columns of the areas: x, x2, y, y2, label. Of the examples: x, y, label, part."""
    x = axes.between(inputs[0], areas["x"].min(), areas["x2"].max())
    y = axes.between(inputs[-1], areas["y"].min(), areas["y2"].max())
    styles = {label: Style(place) for place, label in enumerate(classes)}
    drawn = [label for label in classes if label in {*areas["label"], *examples["label"]}]
    colour = {"field": "label", "legend": _legend(drawn)} | _scale(drawn, styles, "colour")
    part: Description = {"field": "part", "type": "nominal"}
    part["scale"] = {"domain": ["source", "held out"], "range": [RING, "circle"]}
    part["legend"] = {"title": None, "symbolFillColor": GREY, "symbolStrokeWidth": 0}
    part["legend"]["direction"] = "vertical"
    area: Description = {"mark": {"type": "rect", "opacity": 0.22}}
    area["encoding"] = {"x2": {"field": "x2"}, "y2": {"field": "y2"}}
    dot: Description = {"mark": {"type": "point", "size": 36, "filled": True, "clip": True}}
    dot["encoding"] = {"shape": part}
    dot["data"] = _data(examples)
    encoding = {"x": x | {"field": "x"}, "y": y | {"field": "y"}, "color": colour}
    for axis in (x, y):
        axis["axis"]["grid"] = False
    return _chart(title, areas, [method], [area, dot], encoding=encoding, height=260)


def domain_map(
    title: str, table: pd.DataFrame, order: list[str], methods: list[str]
) -> Description:
    """Columns: domain, x, y, is_centre. Of many domains, only centres, and the first are named."""
    if is_few := len(order) <= COLOURS:
        styles = {name: Style(place) for place, name in enumerate(order)}
        colour = {"field": "domain", "legend": _legend(order)} | _scale(order, styles, "colour")
    else:
        table = table.assign(place=table["domain"].map(order.index))[table["is_centre"]]
        colour = {"field": "place", "type": "quantitative", "legend": None}
        colour["scale"] = {"range": [PALETTE[0], PALETTE[1]]}
    x, y = (axes.around(None, table[name]) | {"field": name, "axis": None} for name in "xy")
    dot = {"type": "point", "filled": True}
    layers = [
        _where("!datum.is_centre") | {"mark": dot | {"size": 18, "opacity": 0.4}},
        _where("datum.is_centre")
        | {"mark": dot | {"size": 200 if is_few else 50, "opacity": 1, "stroke": INK}},
    ]
    layers = [layer | {"encoding": {"color": colour}} for layer in layers]
    if not is_few:
        names = {"mark": {"type": "text", "dy": -10, "fontSize": 10, "limit": 90}}
        named = {"data": _data(table[:COLOURS]), "encoding": {"text": {"field": "domain"}}}
        layers.append(names | named)
    encoding = {"x": x, "y": y, "tooltip": {"field": "domain"}}
    return _chart(title, table, methods, layers, encoding=encoding, height=280)


def _chart(
    title: str, table: pd.DataFrame, methods: list[str], layers: list[Description], **more: object
) -> Description:
    return {
        "title": title,
        "description": "",  # lines for the caption
        "data": _data(table),
        "params": [{"name": "methods", "value": methods}],
        "layer": layers,
        "width": WIDTH,
        "height": 180,
        "autosize": {"type": "fit-x", "contains": "padding"},
        "config": THEME,
        **more,
    }


def _data(table: pd.DataFrame) -> Description:
    return {"values": table.to_dict("records")}


def _once(mark: Description, **encoding: Description) -> Description:
    """A layer of one mark, whatever the table holds."""
    return {"data": {"values": [{}]}, "mark": mark, "encoding": encoding}


def _where(test: str) -> Description:
    return {"transform": [{"filter": test}]}


def _scale(labels: list[str], styles: Styles, part: str) -> Description:
    values = [getattr(styles[label], part) for label in labels]
    return {"type": "nominal", "scale": {"domain": labels, "range": values}}


def _legend(labels: list[str]) -> Description:
    fits = sum(len(label) + 4 for label in labels) <= 40  # characters on a line
    columns = len(labels) if fits else max(1, 44 // (_longest(labels) + 4))
    return {"title": None, "columns": columns, "labelExpr": axes.shortened(44)}


def _longest(texts: Iterable[str]) -> int:
    return max(map(len, texts), default=0)
