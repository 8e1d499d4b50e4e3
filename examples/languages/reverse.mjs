export function reverse(ctx, payload) {
  return [...payload.toString()].reverse().join("");
}
