"""What the browser tests run inside the page."""

UNFOLD = "document.querySelectorAll('details:not(.values)').forEach((one) => { one.open = true; })"
# Each chart's marks and width; and what reaches past the screen, unless it is in a box that scrolls.
MEASURE = """[
  [...document.querySelectorAll('.chart')].map((chart) =>
    [chart.querySelectorAll('.role-mark > *').length, chart.querySelector('svg').getBoundingClientRect().width]),
  [...document.querySelectorAll('main *:not(.scroll *, svg *)')]
    .filter((one) => one.getBoundingClientRect().right > document.documentElement.clientWidth + 1)
    .map((one) => one.outerHTML.slice(0, 80)),
]"""
# Where a strategy's shown points are.
POINTS = """(figure, strategy) => [...figure.querySelectorAll('g[class*=pointed] > *')]
  .filter((mark) => mark.__data__.datum.strategy === strategy && mark.__data__.datum.stage === 'shown')
  .map((mark) => mark.getBoundingClientRect()).map((box) => [box.x + box.width / 2, box.y + box.height / 2])"""
# In points, as it is drawn.
SMALLEST_TEXT = """Math.min(...[...document.querySelectorAll('main *')]
  .filter((one) => one.checkVisibility() && [...one.childNodes].some((node) => node.nodeType === 3 && node.data.trim()))
  .map((one) => 0.75 * parseFloat(getComputedStyle(one).fontSize)
    * (one.ownerSVGElement ? one.ownerSVGElement.getScreenCTM().a : 1)))"""
