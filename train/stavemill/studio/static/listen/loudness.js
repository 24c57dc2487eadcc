// Integrated loudness, after ITU-R BS.1770: K-weighted, in blocks of 400 ms, with the quiet ones left out.

const BLOCK_SECONDS = 0.4;
const STEPS_A_BLOCK = 4;
const SILENCE_LUFS = -70;
const RELATIVE_GATE_LU = 10;

const lufs = (power) => -0.691 + 10 * Math.log10(power);
const mean = (values) => values.reduce((sum, value) => sum + value, 0) / values.length;

/** A high shelf and a high-pass filter, each as [b0, b1, b2, a1, a2], for any sample rate. */
function kWeighting(rate) {
  const biquad = (hertz, q, numerator) => {
    const k = Math.tan((Math.PI * hertz) / rate);
    const a0 = 1 + k / q + k * k;
    return [...numerator(k, q, a0), (2 * (k * k - 1)) / a0, (1 - k / q + k * k) / a0];
  };
  const high = 10 ** (4 / 20);
  const middle = Math.sqrt(high);
  const shelf = (k, q, a0) =>
    [high + (middle * k) / q + k * k, 2 * (k * k - high), high - (middle * k) / q + k * k].map((b) => b / a0);
  return [biquad(1681.97, 0.7072, shelf), biquad(38.135, 0.5003, () => [1, -2, 1])];
}

function filter(levels, [b0, b1, b2, a1, a2]) {
  for (let at = 0, first = 0, second = 0; at < levels.length; at++) {
    const level = levels[at];
    levels[at] = b0 * level + first;
    first = b1 * level - a1 * levels[at] + second;
    second = b2 * level - a2 * levels[at];
  }
}

/** In LUFS, as two loudspeakers play an AudioBuffer. Silence gives null. */
export function loudness(sound) {
  const step = Math.round((sound.sampleRate * BLOCK_SECONDS) / STEPS_A_BLOCK);
  const powers = new Float64Array(Math.ceil(sound.length / step));
  const weight = 2 / sound.numberOfChannels / step;
  for (let channel = 0; channel < sound.numberOfChannels; channel++) {
    const levels = sound.getChannelData(channel).slice();
    for (const coefficients of kWeighting(sound.sampleRate)) filter(levels, coefficients);
    for (let at = 0; at < levels.length; at++) powers[Math.floor(at / step)] += weight * levels[at] ** 2;
  }
  const blocks = powers.slice(0, 1 - STEPS_A_BLOCK).map((_, at) => mean(powers.subarray(at, at + STEPS_A_BLOCK)));
  const audible = blocks.filter((power) => lufs(power) > SILENCE_LUFS);
  if (!audible.length) return null;
  const gate = lufs(mean(audible)) - RELATIVE_GATE_LU;
  return lufs(mean(audible.filter((power) => lufs(power) > gate)));
}
