/** As 0:07, 12:34.5 or 1:02:03. */
export const clock = (seconds, decimals = 0) =>
  new Date(seconds * 1000).toISOString().slice(11, decimals ? 20 + decimals : 19).replace(/^00:0?|^0/, "");
