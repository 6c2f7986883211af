// Searches the topics' pages. Results are copies of the page's own nodes: no text is parsed as HTML.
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

function close() {
  box.value = "";
  search();
}

box.hidden = false;
box.addEventListener("input", search);
addEventListener("popstate", close);
document.addEventListener("click", (event) => event.target.closest("a") && close());
