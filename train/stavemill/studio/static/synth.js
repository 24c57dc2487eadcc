// A small synthesizer, for computers without FluidSynth. It fills a Web Audio buffer.

const RATE = 22050;
const RELEASE_SECONDS = 0.12;
const TABLE_SIZE = 2048;
const LOUDEST = 0.08; // About the level of one of FluidSynth's notes.

// One voice for each General MIDI family of eight programs: harmonics, attack in seconds, decay a second.
const STRUCK = { harmonics: [1, 0.5, 0.25, 0.14, 0.06, 0.04], attack: 0.004, decay: 1.8 };
const BELL = { harmonics: [1, 0, 0.1, 0.35, 0, 0, 0.08], attack: 0.002, decay: 4 };
const ORGAN = { harmonics: [0.8, 0.6, 0.3, 0.3, 0, 0.15, 0, 0.1], attack: 0.015, decay: 0 };
const PLUCKED = { harmonics: [1, 0.7, 0.45, 0.3, 0.2, 0.12, 0.08], attack: 0.003, decay: 2.8 };
const BASS = { harmonics: [1.1, 0.7, 0.3, 0.12], attack: 0.006, decay: 1.6 };
const BOWED = { harmonics: [0.6, 0.33, 0.24, 0.17, 0.13, 0.1, 0.07, 0.05], attack: 0.05, decay: 0.1 };
const SOFT = { harmonics: [0.7, 0.3, 0.18, 0.06], attack: 0.06, decay: 0.1 };
const BRASS = { harmonics: [0.5, 0.45, 0.36, 0.25, 0.16, 0.1, 0.05], attack: 0.025, decay: 0.2 };
const REED = { harmonics: [0.7, 0.1, 0.4, 0.08, 0.2, 0.04, 0.08], attack: 0.025, decay: 0.1 };
const PIPE = { harmonics: [0.8, 0.2, 0.07], attack: 0.035, decay: 0.1 };
const FAMILIES = [
  STRUCK, BELL, ORGAN, PLUCKED, BASS, BOWED, SOFT, BRASS, REED, PIPE, REED, SOFT, SOFT, PLUCKED, BELL, BELL,
];

const KICKS = [35, 36];
const SNARES = [37, 38, 39, 40];
const TOMS = [41, 43, 45, 47, 48, 50];
const CYMBALS = [46, 49, 51, 52, 55, 57, 59];

const hertz = (pitch) => 440 * 2 ** ((pitch - 69) / 12);

/** One cycle of a voice, without the harmonics that the sample rate cannot hold at this pitch. */
function cycle(voice, pitch) {
  const audible = voice.harmonics.slice(0, Math.floor(RATE / 2 / hertz(pitch)));
  voice.cycles ??= [];
  voice.cycles[audible.length] ??= Float32Array.from({ length: TABLE_SIZE }, (_, at) =>
    audible.reduce((sum, level, index) => sum + level * Math.sin((2 * Math.PI * (index + 1) * at) / TABLE_SIZE), 0),
  );
  return voice.cycles[audible.length];
}

function addNote(sound, seconds, pitch, voice, loudness) {
  const wave = cycle(voice, pitch);
  const step = (hertz(pitch) * TABLE_SIZE) / RATE;
  const length = Math.min(sound.length, Math.floor((seconds + RELEASE_SECONDS) * RATE));
  const fade = Math.exp(-voice.decay / RATE);
  for (let at = 0, level = loudness; at < length; at++, level *= fade) {
    const edge = Math.min(1, at / (voice.attack * RATE), (length - at) / (RELEASE_SECONDS * RATE));
    sound[at] += wave[(at * step) & (TABLE_SIZE - 1)] * level * edge;
  }
}

function addDrum(sound, key, loudness) {
  let [tone, hiss, decay] = [0, 0.25, 60];
  if (KICKS.includes(key)) [tone, hiss, decay] = [55, 0, 14];
  else if (SNARES.includes(key)) [tone, hiss, decay] = [180, 0.7, 24];
  else if (TOMS.includes(key)) [tone, hiss, decay] = [hertz(key), 0.05, 11];
  else if (CYMBALS.includes(key)) [tone, hiss, decay] = [0, 0.25, 7];
  for (let at = 0; at < Math.min(sound.length, (6 / decay) * RATE); at++) {
    const time = at / RATE;
    const body = Math.sin(2 * Math.PI * tone * (time + 0.02 * (1 - Math.exp(-50 * time))));
    sound[at] += loudness * (1.2 * body + hiss * (2 * Math.random() - 1)) * Math.exp(-decay * time);
  }
}

export function synthesize(piece) {
  const buffer = new AudioBuffer({ length: Math.ceil((piece.seconds + 0.5) * RATE), sampleRate: RATE });
  const sound = buffer.getChannelData(0);
  for (const [start, seconds, pitch, index, velocity] of piece.notes) {
    const part = piece.parts[index];
    const rest = sound.subarray(Math.floor(start * RATE));
    const loudness = LOUDEST * (velocity / 127) ** 2;
    if (part.drums) addDrum(rest, pitch, loudness);
    else addNote(rest, seconds, pitch, FAMILIES[part.program >> 3], loudness);
  }
  return buffer;
}
