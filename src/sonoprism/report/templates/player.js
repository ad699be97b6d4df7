// Every player shares one <audio>, so only one sounds, and a page holds one connection however many lanes it has.
(() => {
  const audio = document.createElement("audio");
  document.documentElement.append(audio);
  let loaded = null; // the button of the lane that `audio` holds

  const playerOf = (element) => element?.closest(".sp-player");
  const seekOf = (player) => player.querySelector(".sp-seek");
  const chosen = (player) => player.querySelector(".sp-pick[aria-pressed=true]");
  const clock = (seconds) => new Date(seconds * 1000).toISOString().slice(11, 19).replace(/^00:0?|^0/, "");

  function show(player, time) {
    const seek = seekOf(player);
    seek.value = time;
    player.style.setProperty("--at", `${(100 * time) / seek.max}%`);
    player.querySelector(".sp-time").value = clock(Number(player.dataset.start) + time);
    player.querySelector(".sp-play").textContent = playerOf(loaded) === player && !audio.paused ? "Pause" : "Play";
  }

  function position(player) {
    const seek = seekOf(player);
    const time = playerOf(loaded) === player && !audio.paused ? audio.currentTime : seek.valueAsNumber;
    return time < seek.max - 0.05 ? time : 0;
  }

  function play(pick, time) {
    const player = playerOf(pick), before = playerOf(loaded);
    for (const other of player.querySelectorAll(".sp-pick")) other.setAttribute("aria-pressed", other === pick);
    if (loaded !== pick) audio.src = pick.dataset.sound;
    loaded = pick;
    audio.currentTime = time;
    audio.play().catch((error) => {
      if (error.name === "AbortError") return; // another lane was chosen before this one began
      audio.pause();
      loaded = null;
      show(player, time);
      player.querySelector(".sp-time").value = "Can't play this";
    });
    if (before) show(before, seekOf(before).valueAsNumber);
    show(player, time);
  }

  function follow() {
    if (!loaded) return;
    if (!loaded.isConnected) audio.pause(); // a new result has replaced it
    show(playerOf(loaded), audio.currentTime);
  }
  let frame;
  function animate() {
    cancelAnimationFrame(frame);
    follow();
    if (!audio.paused) frame = requestAnimationFrame(animate);
  }
  audio.addEventListener("playing", animate);
  audio.addEventListener("pause", follow);

  document.addEventListener("click", ({ target, clientX }) => {
    const player = target.closest(".sp-plays");
    if (!player) return;
    const strip = target.closest(".sp-strip"), turn = target.closest("[data-time]");
    const pick = target.closest(".sp-lane")?.querySelector(".sp-pick");
    if (strip) {
      const { left, width } = strip.getBoundingClientRect();
      play(pick, ((clientX - left) / width) * seekOf(player).max);
    } else if (turn) {
      play(player.querySelectorAll(".sp-pick")[turn.dataset.lane], Number(turn.dataset.time));
    } else if (target.closest(".sp-play, .sp-pick")) {
      const wanted = pick ?? chosen(player);
      if (wanted === loaded && !audio.paused) audio.pause();
      else play(wanted, position(player));
    }
  });

  document.addEventListener("input", ({ target }) => {
    if (!target.matches(".sp-seek")) return;
    if (playerOf(loaded) === playerOf(target)) audio.currentTime = target.valueAsNumber;
    show(playerOf(target), target.valueAsNumber);
  });
})();
