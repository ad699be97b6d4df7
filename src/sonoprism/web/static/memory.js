// What the browser remembers. The page works without it, where storage is switched off or full.
function memory(storage) {
  const unsaved = new Map();
  return {
    get(key) {
      if (unsaved.has(key)) return unsaved.get(key);
      try {
        return JSON.parse(window[storage].getItem(`sonoprism.${key}`));
      } catch {
        return null;
      }
    },
    set(key, value) {
      try {
        window[storage].setItem(`sonoprism.${key}`, JSON.stringify(value));
      } catch {
        unsaved.set(key, value);
      }
    },
  };
}

export const tabMemory = memory("sessionStorage");
export const browserMemory = memory("localStorage");
