"""The `python3` workload: a little of much of the interpreter, with no module that it must first compile."""
import itertools
import marshal
from _collections_abc import Iterator


class Account:
    def __init__(self, name: str) -> None:
        self.name = name
        self.entries: list[float] = []

    @property
    def balance(self) -> float:
        return sum(self.entries)

    def withdraw(self, amount: float) -> None:
        if amount > self.balance:
            raise ValueError(f'{self.name!r} lacks {amount - self.balance:,.2f}')
        self.entries.append(-amount)


def primes(limit: int) -> Iterator[int]:
    composite: set[int] = set()
    for number in range(2, limit):
        if number not in composite:
            yield number
            composite.update(range(number * number, limit, number))


def work(source: str, seed: int) -> int:
    code = marshal.dumps(compile(source, 'input', 'exec'))
    words = source.replace('.', ' ').lower().split()
    counts = {word: len(list(same)) for word, same in itertools.groupby(sorted(words))}
    accounts = [Account(word.title()) for word in sorted(counts, key=lambda word: (-counts[word], word))[:20]]
    refusals = []
    for account, prime in zip(itertools.cycle(accounts), primes(1000 + seed)):
        account.entries.append(prime / 7)
        try:
            account.withdraw(prime % 97)
        except ValueError as error:
            refusals.append(str(error).encode('utf-16'))
    return len(code) + len(b''.join(refusals)) + len(str(3 ** (500 + seed))) + len(repr(counts))


with open(__file__) as file:
    text = file.read()
print(sum(work(text, seed) for seed in range(18)))
