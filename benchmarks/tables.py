def header(*titles):
    print()
    row(*titles)
    row(*["---"] * len(titles))


def row(*cells):
    print(f"| {' | '.join(map(str, cells))} |", flush=True)
