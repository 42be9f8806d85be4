// Several instances may watch one repository. Each item is shown once, from the instance that knows it best.

const RANK = { here: 4, elsewhere: 3, none: 2, "out-of-scope": 1, unwatched: 0 };

// Of two instances that have both started an item, one that is still at it wins, and then the later.
const better = (a, b) =>
  RANK[b.ownership] - RANK[a.ownership] ||
  (b.next !== "nobody") - (a.next !== "nobody") ||
  Date.parse(b.startedAt ?? 0) - Date.parse(a.startedAt ?? 0);

// Maps each ref to its listings, the best first. An instance that is down keeps the items that it last had.
export function listingsOf(instances) {
  const byRef = new Map(), loading = instances.some(isLoading);
  for (const instance of instances) {
    for (const listing of instance.index) {
      if (listing.ownership !== "here" && (loading || instance.board.error)) continue;
      byRef.set(listing.ref, [...(byRef.get(listing.ref) ?? []), { ...listing, instance }].sort(better));
    }
  }
  return byRef;
}

// The instance to query about a ref; undefined while that cannot be told yet.
export function ownerOf({ instances, listings }, ref) {
  if (instances.length === 1) return instances[0];
  if (listings.has(ref)) return listings.get(ref)[0].instance;
  if (instances.some(isLoading)) return undefined;
  const repository = ref.replace(/^\w+:|#.*/g, "");
  return instances.find((it) => it.board.value?.repositories.includes(repository)) ?? instances[0];
}

// The other instances that are at work on the same item.
export const otherOwnersOf = ({ listings }, ref, instance) =>
  (listings.get(ref) ?? [])
    .filter((it) => it.instance !== instance && it.ownership === "here" && it.next !== "nobody")
    .map((it) => it.instance);

const isLoading = ({ board }) => !board.value && !board.error;
