const [controls, filter, order, count] =
  ["controls", "filter", "order", "count"].map((id) => document.getElementById(id));
const entries = [...document.querySelectorAll("section")].map((node) => ({
  node,
  name: node.querySelector("h2").textContent.toLowerCase(),
  ranks: node.dataset.ranks.split(" ").map(Number),
}));

function narrow() {
  const wanted = filter.value.trim().toLowerCase();
  for (const { node, name } of entries) node.hidden = !name.includes(wanted);
  count.value = `${entries.filter(({ node }) => !node.hidden).length} of ${entries.length}`;
}

function sort() {
  entries.sort((one, other) => order.value === "name"
    ? one.name.localeCompare(other.name, undefined, { numeric: true })
    : other.ranks[order.value] - one.ranks[order.value]);
  const main = document.querySelector("main");
  for (const { node } of entries) main.append(node);
}

filter.addEventListener("input", narrow);
order.addEventListener("change", sort);
controls.hidden = false;
narrow();
