"""How long the console's views take to open on a full box.

Each other module here has `fill(box, count)`. It stores that many items, and gives the pages to
time, as {address: a CSS selector that matches once the page shows them}.
"""
