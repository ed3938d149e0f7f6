"""A recipe with batch norm, which writes down each clip that it trains on."""

import os

from speechbrain import Stage

import auricle


class Toy(auricle.StepBrain):
    def compute_forward(self, batch, stage):
        if stage == Stage.TRAIN and self.step > self.hparams.step_counter.step:
            with open(f"{self.hparams.output_folder}/seen{os.getpid()}", "a") as file:
                file.writelines(f"{self.step} {name}\n" for name in batch.id)
        return self.modules["model"](batch.sig.data.view(-1, 8))

    def compute_objectives(self, predictions, batch, stage):
        return auricle.Loss((predictions - 1).square().sum(), len(predictions), records=batch.id)

    def summarise(self, stage, metrics, records):
        return metrics | {"clips": len(records), "distinct": len(set(records))}


def dataio_prepare(hparams):
    return auricle.load_datasets(
        hparams, lambda clip, draw: {"sig": auricle.data.crop(clip.read(16000), 800, draw.rng)}
    )


if __name__ == "__main__":
    auricle.main(Toy, auricle.scan, dataio_prepare)
