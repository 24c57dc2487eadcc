"""Which sampling settings give the most lifelike music: python -m benchmarks.sampling_defaults --run RUN

Each setting writes the same requests, with the default constraints, and is compared with the validation split.
"""

import argparse

from stavemill.evaluate.estimates import estimate, format_estimate
from stavemill.evaluate.held_out import held_out_songs
from stavemill.evaluate.measures.metrics import repeated_bars
from stavemill.evaluate.pieces import describe_piece, describe_songs, tell_apart
from stavemill.generate import Generator, Request

SETTINGS = ("1,1,1", "1,0.95,1", "1,0.9,1", "0.85,1,1", "1,0.95,1.5")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--run", required=True)
    parser.add_argument("--settings", nargs="+", default=SETTINGS, metavar="TEMPERATURE,TOP_P,GUIDANCE")
    parser.add_argument("--samples", type=int, default=100)
    parser.add_argument("--small", dest="samples", action="store_const", const=2)
    arguments = parser.parse_args()
    generator = Generator(arguments.run)
    held = held_out_songs([generator.run], "valid")
    real = describe_songs(held.datasets[0], held.own[0])
    genres = generator.choices.get("genre", [])
    controls = [
        {"genre": genres[index % len(genres)]} if genres else {} for index in range(arguments.samples)
    ]
    print("| Temperature | Top-p | Guidance | Told apart (%) | Repeated bars (%) |\n" + "|---" * 5 + "|")
    for setting in arguments.settings:
        temperature, top_p, guidance = map(float, setting.split(","))
        request = Request(
            seed=0, beats=32, ending=False, temperature=temperature, top_p=top_p, guidance=guidance
        )
        scores = [sample.score for sample in generator.generate_each(controls, request)]
        figures = (tell_apart(list(map(describe_piece, scores)), real), estimate(map(repeated_bars, scores)))
        cells = [*setting.split(","), *(format_estimate(figure, 100, 0) for figure in figures)]
        print(f"| {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
