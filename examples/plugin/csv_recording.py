"""A format for `recorder import`: a log of the sensor's lines, `SECONDS,VALUE,VALUE,...`, in a `.log` file."""

from recorder import FoundSource, RecordedMessage, Recording


class CsvLog(Recording):
    @classmethod
    def claims(cls, path):
        return path.suffix == ".log" and path.is_file()

    def sources(self):
        return [FoundSource("file:sensor", "sensor", settings={"protocol": "csv"})]

    def messages(self, sources):
        names = [name for name, source in sources.items() if source.endpoint == "file:sensor"]
        with self.path.open("rb") as file:
            for number, line in enumerate(file, 1):
                try:
                    received_ns = round(float(line.partition(b",")[0]) * 1e9)
                except ValueError:
                    self.damage.append(f"line {number} has no time")
                    continue
                yield from (RecordedMessage(name, [line], received_ns) for name in names)
