"""A program that turns HTML into text. With `--decoded`, its input is already UTF-8.

Parsing takes quadratic time on deep nesting, so it runs in a process that can be killed.
"""

import sys

from selectolax.lexbor import LexborHTMLParser

BLOCKS = "p,div,br,li,tr,dt,dd,pre,blockquote,section,article,title,h1,h2,h3,h4,h5,h6"
BREAK = "\u2029"  # marks the end of a block while other white space is folded


def html_to_text(page: bytes, decoded: bool) -> str:
    """A line for each block and no markup, so that a quote from the page is found in it."""
    tree = LexborHTMLParser(page, encoding=not decoded)
    tree.strip_tags(["script", "style", "noscript", "template", "svg"])
    for node in tree.css("td,th"):
        node.insert_after(" ")
    for node in tree.css(BLOCKS):
        node.insert_before(BREAK)
        node.insert_after(BREAK)
    code = {line.strip(): line for node in tree.css("pre") for line in [node.text().rstrip()]}
    blocks = (block.strip() for block in (tree.root.text() if tree.root else "").split(BREAK))
    return "\n".join(code.get(block) or " ".join(block.split()) for block in blocks if block)


if __name__ == "__main__":
    source = sys.stdin.buffer.read()
    sys.stdout.buffer.write(html_to_text(source, "--decoded" in sys.argv).encode())
