// Every player shares one <audio>, so only one sounds, and a page holds one connection however many lanes it has.
(() => {
  const ARROW_SECONDS = { ArrowLeft: -5, ArrowDown: -5, ArrowRight: 5, ArrowUp: 5 };
  const audio = document.createElement("audio");
  document.documentElement.append(audio);
  // What `audio` holds: its player, its URL, and the time on that player at which it starts.
  let loaded = null;

  const playerOf = (element) => element.closest(".sp-player");
  const seekOf = (player) => player.querySelector(".sp-seek");
  const chosen = (player) => player.querySelector(".sp-pick[aria-pressed=true]");
  const sounding = (player) => loaded?.player === player && !audio.paused;
  const clock = (seconds) => new Date(seconds * 1000).toISOString().slice(11, 19).replace(/^00:0?|^0/, "");

  function show(player, time) {
    const seek = seekOf(player), label = clock(Number(player.dataset.start) + time);
    seek.value = time;
    seek.ariaValueText = player.querySelector(".sp-time").value = label;
    player.style.setProperty("--at", `${(100 * time) / seek.max}%`);
    const button = player.querySelector(".sp-play"), action = sounding(player) ? "Pause" : "Play";
    if (button.textContent !== action) button.textContent = action;
  }

  function position(player) {
    const seek = seekOf(player);
    const time = sounding(player) ? loaded.offset + audio.currentTime : seek.valueAsNumber;
    return time < seek.max - 0.05 ? time : 0;
  }

  // `clip` is a short sound that starts at `time`, to play in place of the whole lane.
  function play(pick, time, clip) {
    const player = playerOf(pick), before = loaded, url = clip ?? pick.dataset.sound;
    for (const other of player.querySelectorAll(".sp-pick")) other.ariaPressed = other === pick;
    player.querySelector(".sp-failure").hidden = true;
    if (before?.url !== url) audio.src = url;
    loaded = { player, url, offset: clip ? time : 0 };
    audio.currentTime = time - loaded.offset;
    // An abort means that something else was chosen before this began.
    audio.play().catch((error) => error.name === "AbortError" || (loaded?.url === url && fail()));
    if (before) show(before.player, seekOf(before.player).valueAsNumber);
    show(player, time);
  }

  function unload() {
    const { player } = loaded;
    loaded = null;
    audio.pause();
    show(player, seekOf(player).valueAsNumber);
  }

  function fail() {
    if (!loaded) return;
    loaded.player.querySelector(".sp-failure").hidden = false;
    unload();
  }

  function follow() {
    if (!loaded) return;
    // Sound stops with its player: when a tab hides it, or a new result replaces it.
    if (loaded.player.offsetParent) show(loaded.player, loaded.offset + audio.currentTime);
    else unload();
  }
  let frame;
  function animate() {
    cancelAnimationFrame(frame);
    follow();
    if (!audio.paused) frame = requestAnimationFrame(animate);
  }
  audio.addEventListener("play", animate);
  audio.addEventListener("timeupdate", follow);
  audio.addEventListener("error", fail);
  audio.addEventListener("pause", follow);
  // Nor does it sound over any other recording on the page.
  document.addEventListener("play", ({ target }) => {
    for (const other of document.querySelectorAll("audio")) if (other !== target && target.matches("audio")) other.pause();
  }, { capture: true });

  document.addEventListener("click", ({ target, clientX }) => {
    const player = playerOf(target);
    if (!player) return;
    const turn = target.closest("[data-time]"), strip = target.closest(".sp-strip");
    const lane = turn ? player.querySelectorAll(".sp-lane")[turn.dataset.lane] : target.closest(".sp-lane");
    const pick = lane ? lane.querySelector(".sp-pick") : chosen(player);
    if (!pick) return;
    if (turn) {
      const { lane, time } = turn.dataset;
      const listed = player.querySelector(`[data-clip][data-lane="${lane}"][data-time="${time}"]`);
      play(pick, Number(time), listed?.dataset.clip);
    } else if (strip) {
      const { left, width } = strip.getBoundingClientRect();
      play(pick, ((clientX - left) / width) * seekOf(player).max);
    } else if (target.closest(".sp-play, .sp-pick")) {
      if (pick === chosen(player) && sounding(player)) audio.pause();
      else play(pick, position(player));
    }
  });

  function seek(player, time) {
    if (loaded?.player === player) {
      if (loaded.url === chosen(player).dataset.sound) audio.currentTime = time;
      else unload(); // a clip doesn't reach there
    }
    show(player, time);
  }
  document.addEventListener("input", ({ target }) => {
    if (target.matches(".sp-seek")) seek(playerOf(target), target.valueAsNumber);
  });
  // The browser's own step is a hundredth of the length, which is over a minute of a long recording.
  document.addEventListener("keydown", (event) => {
    const { target, key } = event;
    if (!target.matches(".sp-seek") || !(key in ARROW_SECONDS)) return;
    event.preventDefault();
    seek(playerOf(target), Math.min(Math.max(target.valueAsNumber + ARROW_SECONDS[key], 0), target.max));
  });
})();
