// The search, the links and the charts' values. Results are copies of the page's own nodes, so no
// text is parsed as HTML.
const MOST_TOPICS = 50, MOST_QUOTES = 3;
const box = document.getElementById("search"), results = document.getElementById("results");
const fold = (text) => text.normalize("NFKD").replace(/[\u0300-\u036f]/g, "").toLowerCase();
const textOf = (nodes) => fold([...nodes].map((node) => node.textContent).join(" "));
let topics;

function index() {
  return [...document.querySelectorAll("article")].map((page) => ({
    page,
    text: textOf(page.querySelectorAll("h2, .description, .words, .lead code")),
    quotes: [...page.querySelectorAll(".quotes li")].map((node) => ({ node, text: textOf([node]) })),
  }));
}

function element(tag, className, ...children) {
  const node = Object.assign(document.createElement(tag), { className });
  node.append(...children);
  return node;
}

function card({ page, quotes }) {
  const copy = (selector) => [...page.querySelectorAll(selector)].map((node) => node.cloneNode(true));
  const link = element("a", "", ...copy("h2")[0].childNodes);
  link.href = "#" + page.id;
  const shown = quotes.slice(0, MOST_QUOTES).map(({ node }) => node.cloneNode(true));
  const heading = element("h3", "", link, ...copy(".share"));
  return element("div", "card", heading, ...copy(".description, .words"), element("ul", "quotes", ...shown));
}

function mark(node, words) {
  const walker = document.createTreeWalker(node, NodeFilter.SHOW_TEXT), texts = [];
  while (walker.nextNode()) texts.push(walker.currentNode);
  const pattern = new RegExp(`(${words.map((word) => word.replace(/[^\p{L}\p{N}]/gu, "\\$&")).join("|")})`, "i");
  for (const text of texts) {
    text.replaceWith(...text.data.split(pattern).map((part, i) => (i % 2 ? element("mark", "", part) : part)));
  }
}

function search() {
  const words = fold(box.value).split(/\s+/).filter(Boolean);
  results.hidden = !words.length;
  if (results.hidden) return;
  topics ??= index();
  const matches = ({ text }) => words.every((word) => text.includes(word));
  const found = topics
    .map((topic) => ({ page: topic.page, isNamed: matches(topic), quotes: topic.quotes.filter(matches) }))
    .filter((topic) => topic.isNamed || topic.quotes.length)
    .sort((a, b) => b.isNamed - a.isNamed || b.quotes.length - a.quotes.length);
  const cards = found.slice(0, MOST_TOPICS).map(card);
  cards.forEach((node) => mark(node, words));
  const count = found.length == 1 ? "1 topic matches" : `${found.length || "No"} topics match`;
  const limit = found.length > MOST_TOPICS ? ` These are the best ${MOST_TOPICS}.` : "";
  const scope = "The search covers names, top words and the examples on this page, not every row.";
  results.replaceChildren(element("h2", "", count), element("p", "lead", scope + limit), ...cards);
  scrollTo(0, 0);
}

// MLflow and notebooks show the page in a sandboxed frame, in which a link to an id leads nowhere.
// So the script follows links itself, and keeps the place and the search in the history.
function show({ id, query }) {
  const target = id && document.getElementById(id);
  for (const page of document.querySelectorAll("article")) page.classList.toggle("open", page == target);
  box.value = query;
  search();
  if (target && !query) target.matches("article") ? scrollTo(0, 0) : scrollToPart(target);
}

function scrollToPart(part) {
  scrollBy(0, part.getBoundingClientRect().top - parseFloat(getComputedStyle(part).scrollMarginTop));
}

const place = () => history.state ?? { id: location.hash.slice(1), query: "" };

function follow(event) {
  const link = event.target.closest('a[href^="#"]');
  if (!link || event.ctrlKey || event.metaKey) return;
  event.preventDefault();
  const next = { id: link.getAttribute("href").slice(1), query: "" };
  history.pushState(next, "", window.top == window ? "#" + next.id : undefined);
  show(next);
}

// A chart over time names the period that is nearest to the pointer, and its share.
function readOut(event) {
  const chart = event.target.closest?.(".timeline");
  if (!chart) return;
  const { left, width } = chart.querySelector(".canvas").getBoundingClientRect();
  const points = [...chart.querySelector("polyline").points];
  const distances = points.map(({ x }) => Math.abs(left + (x / 1000) * width - event.clientX));
  const nearest = distances.indexOf(Math.min(...distances)), { x, y } = points[nearest];
  const [period, share] = [chart.dataset.periods, chart.dataset.shares].map((all) => all.split(" ")[nearest]);
  const dot = chart.querySelector("b");
  Object.assign(dot.style, { left: x / 10 + "%", bottom: 100 - y + "%" });
  chart.querySelector("output").value = `${period}: ${share}`;
}

box.hidden = false;
document.body.classList.add("scripted");
box.addEventListener("input", () => {
  history.replaceState({ ...place(), query: box.value }, "");
  search();
});
addEventListener("popstate", () => show(place()));
document.addEventListener("click", follow);
for (const type of ["pointermove", "pointerdown"]) document.addEventListener(type, readOut);
show(place());
